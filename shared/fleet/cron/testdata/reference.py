"""Answers each line of JSON with the times that another implementation gives."""

import json
import sys
from datetime import datetime, timezone
from itertools import islice
from zoneinfo import ZoneInfo

from aws_croniter import AwsCroniter
from croniter import croniter
from cronsim import CronSim


def times(reference: str, line: str, start: datetime, count: int) -> list[datetime | None]:
    if reference == "cronsim":
        return list(islice(CronSim(line, start), count))
    if reference == "croniter":
        upcoming = croniter(line, start)
        return [upcoming.get_next(datetime) for _ in range(count)]
    return AwsCroniter(line).get_next(start.astimezone(timezone.utc), n=count)


for request in map(json.loads, sys.stdin):
    start = datetime.fromtimestamp(request["start"], ZoneInfo(request["zone"]))
    found = times(request["reference"], request["line"], start, request["count"])
    print(json.dumps([int(at.timestamp()) for at in found if at]))
