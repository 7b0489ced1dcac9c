package minilm

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"perch/shared/search/embed/minilm/kernel"
	"perch/shared/search/embed/wordpiece"
)

// The shape of the model.
const (
	width     = 384
	heads     = 12
	headWidth = width / heads
	inner     = 1536
	depth     = 6
	positions = 512
)

// weights are views into the model's file.
type weights struct {
	words, positions, segments []float32
	norm                       norm
	layers                     []layer
}

type layer struct {
	query, key, value, mix dense
	mixNorm                norm
	expand, shrink         dense
	shrinkNorm             norm
}

type dense struct {
	matrix kernel.Matrix
	bias   []float32
}

type norm struct{ gain, bias []float32 }

// readWeights finds the tensors in a safetensors file, and copies none.
func readWeights(file []byte) (*weights, error) {
	f, err := openTensors(file)
	if err != nil {
		return nil, err
	}
	w := &weights{
		words:     f.tensor("embeddings.word_embeddings.weight", wordpiece.Size, width),
		positions: f.tensor("embeddings.position_embeddings.weight", positions, width),
		segments:  f.tensor("embeddings.token_type_embeddings.weight", 2, width),
		norm:      f.norm("embeddings"),
	}
	for i := range depth {
		name := fmt.Sprintf("encoder.layer.%d.", i)
		w.layers = append(w.layers, layer{
			query:      f.dense(name+"attention.self.query", width, width),
			key:        f.dense(name+"attention.self.key", width, width),
			value:      f.dense(name+"attention.self.value", width, width),
			mix:        f.dense(name+"attention.output.dense", width, width),
			mixNorm:    f.norm(name + "attention.output"),
			expand:     f.dense(name+"intermediate.dense", inner, width),
			shrink:     f.dense(name+"output.dense", width, inner),
			shrinkNorm: f.norm(name + "output"),
		})
	}
	return w, f.err
}

// tensors is a safetensors file: the length of a JSON header, the header, then
// little-endian data. It keeps the first error of its methods.
type tensors struct {
	header map[string]struct {
		Type    string `json:"dtype"`
		Shape   []int  `json:"shape"`
		Offsets [2]int `json:"data_offsets"`
	}
	data []byte
	err  error
}

func openTensors(file []byte) (*tensors, error) {
	if len(file) < 8 || binary.LittleEndian.Uint64(file) > uint64(len(file)-8) {
		return nil, errors.New("the file ends inside its header")
	}
	end := 8 + binary.LittleEndian.Uint64(file)
	f := &tensors{data: file[end:]}
	if err := json.Unmarshal(file[8:end], &f.header); err != nil {
		return nil, fmt.Errorf("read header: %w", err)
	}
	return f, nil
}

func (f *tensors) tensor(name string, shape ...int) []float32 {
	if f.err != nil {
		return nil
	}
	size := 1
	for _, n := range shape {
		size *= n
	}
	t := f.header[name]
	from, to := t.Offsets[0], t.Offsets[1]
	if t.Type != "F32" || !slices.Equal(t.Shape, shape) || from < 0 || to < from || to > len(f.data) || to-from != 4*size {
		f.err = fmt.Errorf("the file has no float32 tensor %s of shape %v", name, shape)
		return nil
	}
	return unsafe.Slice((*float32)(unsafe.Pointer(&f.data[from])), size)
}

func (f *tensors) dense(name string, rows, cols int) dense {
	data := f.tensor(name+".weight", rows, cols)
	return dense{kernel.Matrix{Data: data, Rows: rows, Cols: cols, RowStep: cols, ColStep: 1}, f.tensor(name+".bias", rows)}
}

func (f *tensors) norm(name string) norm {
	return norm{f.tensor(name+".LayerNorm.weight", width), f.tensor(name+".LayerNorm.bias", width)}
}
