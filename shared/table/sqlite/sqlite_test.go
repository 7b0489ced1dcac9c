package sqlite_test

import (
	"testing"

	"perch/shared/table"
	"perch/shared/table/tabletest"
)

func TestContract(t *testing.T) {
	tabletest.Run(t, func(t *testing.T) table.Table { return tabletest.Temp(t) })
}
