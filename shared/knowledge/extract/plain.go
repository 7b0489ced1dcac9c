package extract

func readPlain(source string) (Text, error) {
	return Text{Content: withoutEmbeddedData(source), Syntax: Prose}, nil
}
