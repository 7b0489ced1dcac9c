# The embedding model, and what it is checked against: its tokenizer and ONNX
# export under onnxruntime, and qemu for the arm64 kernel.
export PERCH_TEST_MODEL_DIR="$CI_CACHE/models/all-MiniLM-L6-v2"
export PERCH_TEST_ONNX_DIR="$CI_CACHE/onnx"

install_model_reference() {
  local dir=$PERCH_TEST_ONNX_DIR hub=${HF_ENDPOINT:-https://huggingface.co}
  if ! { command -v qemu-aarch64 && command -v curl && python3 -c 'import ensurepip'; } >/dev/null 2>&1; then
    apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq qemu-user python3-venv curl ca-certificates >/dev/null || return
  fi
  [ -e "$dir/ready" ] && return
  python3 -m venv "$dir/venv" &&
    "$dir/venv/bin/pip" install -q onnxruntime==1.32.0 tokenizers==0.22.1 &&
    curl -fsSL --retry 3 -o "$dir/tokenizer.json" "${hub%/}/sentence-transformers/all-MiniLM-L6-v2/resolve/main/tokenizer.json" &&
    curl -fsSL --retry 3 -o "$dir/model.onnx" "${hub%/}/Xenova/all-MiniLM-L6-v2/resolve/main/onnx/model.onnx" &&
    touch "$dir/ready"
}

install_model_reference && go run ./shared/embed/fetchmodel "$PERCH_TEST_MODEL_DIR"
