"""What the genai-prices library has, and computes.

reference.py table      prints its token prices, as table.jsonl holds them
reference.py cases N    prints N varied calls with the price that it gives each
"""

import json
import random
import re
import sys
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal
from importlib.metadata import version
from typing import Any

from genai_prices import Usage, calc_price, types
from genai_prices.data import providers

Json = dict[str, Any]

RATES = {"input_mtok": "input", "output_mtok": "output", "cache_read_mtok": "cache_read", "cache_write_mtok": "cache_write", "requests_kcount": "requests"}


def clause(match: types.MatchLogic) -> Json:
    if isinstance(match, types.ClauseOr):
        return {"any": [clause(each) for each in match.or_]}
    if isinstance(match, types.ClauseAnd):
        return {"all": [clause(each) for each in match.and_]}
    if isinstance(match, types.ClauseRegex):
        return pattern(match.regex)
    [(kind, text)] = vars(match).items()
    return {kind: text.lower()}


def pattern(regex: str) -> Json:
    """Go's patterns cannot look ahead, so a leading ^(?!...) becomes a clause of its own."""
    ahead = re.match(r"\^\(\?!((?:[^()]|\([^()]*\))*)\)(.*)", regex)
    if ahead is None:
        return {"regex": regex}
    return {"all": [{"not": {"regex": "^" + ahead[1]}}, {"regex": "^" + ahead[2]}]}


def rate(price: Decimal | types.TieredPrices) -> list[Json]:
    if isinstance(price, types.TieredPrices):
        return [{"usd": float(price.base)}] + [{"above": tier.start, "usd": float(tier.price)} for tier in price.tiers]
    return [{"usd": float(price)}]


def seconds(at: time) -> int:
    utc = datetime.combine(datetime(2000, 1, 2), at, at.tzinfo or UTC).astimezone(UTC)
    return utc.hour * 3600 + utc.minute * 60 + utc.second


def tariff(conditional: types.ConditionalPrice) -> Json:
    given = {key: price for key, price in vars(conditional.prices).items() if price is not None}
    out: Json = {name: rate(given[key]) for key, name in RATES.items() if key in given}
    if given and not out:
        out["other_units"] = True
    when = conditional.constraint
    if isinstance(when, types.StartDateConstraint):
        out["since"] = f"{when.start_date}T00:00:00Z"
    elif when is not None:
        out["daily"] = [seconds(when.start_time), seconds(when.end_time)]
    return out


def conditionals(model: types.ModelInfo) -> list[types.ConditionalPrice]:
    return [types.ConditionalPrice(prices=model.prices)] if isinstance(model.prices, types.ModelPrice) else model.prices


def emit(line: Json) -> None:
    print(json.dumps({key: value for key, value in line.items() if value is not None}, separators=(",", ":")))


def table() -> None:
    emit({"source": "genai-prices " + version("genai-prices")})
    for provider in providers:
        emit({
            "provider": provider.id,
            "names": provider.provider_match and clause(provider.provider_match),
            "makes": provider.model_match and clause(provider.model_match),
            "resells": provider.fallback_model_providers,
        })
        for model in provider.models:
            emit({"model": model.id, "match": clause(model.match), "tariffs": [tariff(each) for each in conditionals(model)]})


def cases(count: int) -> None:
    chance = random.Random(count)
    every = [(provider, model) for provider in providers for model in provider.models]

    def having(key: str) -> list[tuple[types.Provider, types.ModelInfo]]:
        return [(provider, model) for provider, model in every if f'"{key}"' in json.dumps([tariff(each) for each in conditionals(model)])]

    makers = [(provider, model) for provider, model in every if provider.id in ("anthropic", "openai", "google", "mistral", "x-ai")]
    pools = [every, makers, having("above"), having("since"), having("daily"), having("cache_write"), having("requests")]
    while count > 0:
        provider, model = chance.choice(pools[count % len(pools)])
        named = chance.choice([provider.id, provider.id, None, "azure", "vertex_ai"])
        name = chance.choice([model.id, model.id, model.id.upper(), model.id + "-20250807"])
        plain, output, read, written = (chance.choice([0, chance.randint(1, 3000), chance.randint(1, 300_000)]) for _ in range(4))
        at = datetime(2024, 6, 1, tzinfo=UTC) + timedelta(seconds=chance.randint(0, 950 * 86400))
        usage = Usage(input_tokens=plain + read + written, output_tokens=output, cache_read_tokens=read, cache_write_tokens=written)
        try:
            price = calc_price(usage, name, provider_id=named, genai_request_timestamp=at)
        except (LookupError, ValueError):  # no such model, or one that needs tokens split by medium
            continue
        if "other_units" in tariff(types.ConditionalPrice(prices=price.model_price)):
            continue
        emit({"model": name, "provider": named, "at": at.isoformat(), "usage": {"in": plain, "out": output, "cache_read": read, "cache_write": written}, "usd": float(price.total_price)})
        count -= 1


if sys.argv[1] == "table":
    table()
else:
    cases(int(sys.argv[2]))
