"""all-MiniLM-L6-v2 as Hugging Face's tokenizers and onnxruntime (fp32, one thread) run it.

    python reference.py DIR

DIR holds tokenizer.json and model.onnx. Each line of input is a JSON request,
{"op": "ids" | "vector" | "time", "text": ...}, and gets one line of JSON back.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import numpy.typing as npt
import onnxruntime
from tokenizers import Tokenizer


class Reference:
    def __init__(self, folder: Path) -> None:
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(
            str(folder / "model.onnx"), options, providers=["CPUExecutionProvider"]
        )

    def ids(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False).ids

    def feed(self, text: str) -> dict[str, npt.NDArray[np.int64]]:
        ids = np.array([self.tokenizer.encode(text).ids], dtype=np.int64)
        return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}

    def vector(self, text: str) -> list[float]:
        mean = self.session.run(None, self.feed(text))[0][0].mean(axis=0)
        return (mean / np.linalg.norm(mean)).tolist()

    def time(self, text: str) -> int:
        """Nanoseconds of CPU time for the network alone, without tokenizing or pooling."""
        feed = self.feed(text)
        start = time.process_time_ns()
        self.session.run(None, feed)
        return time.process_time_ns() - start


def main() -> None:
    reference = Reference(Path(sys.argv[1]))
    operations = {"ids": reference.ids, "vector": reference.vector, "time": reference.time}
    for line in sys.stdin.buffer:
        request = json.loads(line)
        print(json.dumps(operations[request["op"]](request["text"])), flush=True)


if __name__ == "__main__":
    main()
