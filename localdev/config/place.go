package config

import (
	"cmp"
	"slices"

	"perch/localdev/origin"
)

// Place describes the folder whose settings these are, with the agent that they
// name. In a folder that has none of its own, those of its repository name it.
func (c Config) Place(dirs Dirs, folder string) origin.Place {
	place, named := origin.Of(folder, dirs.Home), c.Agent
	hasOwn := slices.ContainsFunc(c.Files, func(f File) bool { return f.Layer != LayerUser })
	if place.Root != folder && (!hasOwn || named == "") {
		top, _ := Load(dirs, place.Root) // a mistake there is shown in that folder
		named = cmp.Or(top.Agent, named)
	}
	place.Agent = cmp.Or(origin.Name(named), place.Agent)
	return place
}
