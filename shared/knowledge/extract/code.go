package extract

// codeEndings leave out .env, .ini, .json and the like: a folder's files of those
// kinds are mostly secrets or data, and are read only when they are named.
const codeEndings = ".go .py .pyi .js .jsx .mjs .cjs .ts .tsx .vue .svelte .java .kt .kts .scala .groovy .gradle " +
	".c .h .cc .cpp .cxx .hpp .hh .cs .fs .vb .m .mm .swift .rs .zig .dart .rb .php .pl .pm .lua .r .jl " +
	".ex .exs .erl .hs .ml .clj .lisp .el .sh .bash .zsh .fish .ps1 .bat .sql .graphql .proto .thrift " +
	".tf .hcl .nix .cmake .mk .css .scss .less .tex .yaml .yml .toml " +
	"makefile dockerfile containerfile jenkinsfile gemfile rakefile justfile cmakelists.txt requirements.txt"

func readCode(source string) (Text, error) {
	return Text{Content: withoutEmbeddedData(source), Syntax: Code}, nil
}
