#!/usr/bin/env bash
# Makes the files in testdata from the sources here, with real producers. On Debian it needs:
#   pandoc libreoffice-writer libreoffice-calc libreoffice-impress hyphen-en-us chromium qpdf poppler-utils
#   texlive-latex-recommended fonts-dejavu-core fonts-noto-core fonts-linuxlibertine fonts-wqy-microhei
# and msoffcrypto-tool from PyPI.
# Then run `go test ./shared/knowledge/extract -update`, and read the diff of the texts.
set -euo pipefail
source=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export HOME="$work" SOURCE_DATE_EPOCH=1700000000
cp "$source"/* "$work"
cd "$work"
mkdir out

office() { soffice --headless --convert-to "$@" >/dev/null; }
print_page() {
	local as_root=()
	[ "$(id -u)" != 0 ] || as_root=(--no-sandbox)
	chromium --headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update \
		--disable-sync "${as_root[@]}" --user-data-dir="$work/chromium" --no-pdf-header-footer --print-to-pdf="$2" "$1" 2>/dev/null
}

for format in docx rst adoc ipynb; do
	pandoc --standalone guide.md --output "out/pandoc.$format"
done
pandoc --standalone --toc guide.md --output out/pandoc.html
pandoc talk.md --output out/pandoc.pptx

office docx contract.fodt && mv contract.docx out/libreoffice.docx
office pptx out/pandoc.pptx && mv pandoc.pptx out/libreoffice.pptx
office xlsx budget.fods && mv budget.xlsx out/libreoffice.xlsx
# Semicolons, Windows-1252, and values as they are shown.
office 'csv:Text - txt - csv (StarCalc):59,34,1' budget.fods && mv budget.csv out/libreoffice.csv
office pdf out/libreoffice.docx && mv libreoffice.pdf out/libreoffice.pdf

print_page columns.html out/chromium.pdf
pdflatex -interaction=batchmode paper.tex >/dev/null && mv paper.pdf out/pdflatex.pdf
latex -interaction=batchmode paper.tex >/dev/null && dvipdfmx -q -o out/dvipdfmx.pdf paper.dvi

# The same pages, stored in other ways, and those that cannot be read.
mkdir out/same out/refused
qpdf --linearize --object-streams=generate out/dvipdfmx.pdf out/same/linearized.pdf
qpdf --allow-weak-crypto --encrypt '' owner 40 -- out/dvipdfmx.pdf out/same/rc4-40.pdf
qpdf --allow-weak-crypto --encrypt '' owner 128 --use-aes=n -- out/dvipdfmx.pdf out/same/rc4-128.pdf
qpdf --encrypt '' owner 128 --use-aes=y --cleartext-metadata -- out/dvipdfmx.pdf out/same/aes-128.pdf
qpdf --encrypt '' owner 256 -- out/dvipdfmx.pdf out/same/aes-256.pdf
qpdf --encrypt secret owner 128 --use-aes=y -- out/dvipdfmx.pdf out/refused/password-128.pdf
qpdf --encrypt secret owner 256 -- out/dvipdfmx.pdf out/refused/password-256.pdf
pdftoppm -png -mono -r 40 -singlefile out/pdflatex.pdf scan
echo '<title>Scan</title><img src="scan.png" width="100%">' >scan.html
print_page scan.html out/refused/scanned.pdf
msoffcrypto-tool -e -p secret out/libreoffice.docx out/refused/password.docx

cp -r out/* "$source/.."
