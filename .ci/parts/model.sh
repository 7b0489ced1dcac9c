# The embedding model, and what it is checked against: its tokenizer and ONNX
# export under onnxruntime, and qemu for the arm64 kernels.
export PERCH_TEST_MODEL_DIR="$CI_CACHE/models/all-MiniLM-L6-v2"
export PERCH_TEST_ONNX_DIR="$CI_CACHE/onnx"

# fetch_reference REPO FILE
fetch_reference() {
	local to="$PERCH_TEST_ONNX_DIR/${2##*/}" hub="${HF_ENDPOINT:-https://huggingface.co}"
	[ -e "$to" ] || { curl -fsSL --retry 3 -o "$to.part" "${hub%/}/$1/resolve/main/$2" && mv "$to.part" "$to"; }
}

if ! command -v qemu-aarch64 >/dev/null; then
	apt-get update -qq
	DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends qemu-user >/dev/null
fi
install_python onnx/venv onnxruntime==1.32.0 tokenizers==0.22.1
fetch_reference sentence-transformers/all-MiniLM-L6-v2 tokenizer.json
fetch_reference Xenova/all-MiniLM-L6-v2 onnx/model.onnx
go run ./shared/search/embed/fetchmodel "$PERCH_TEST_MODEL_DIR"
