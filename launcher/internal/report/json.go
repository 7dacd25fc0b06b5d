package report

import (
	"bytes"
	"encoding/json"
	"io"
	"reflect"

	"rankwatch.example/rankwatch/launcher/internal/base/secret"
)

// JSON writes a document, indented. Empty lists and maps are [] and {}, never null.
func JSON(w io.Writer, document any) error {
	document = secret.Value(document)
	fill(reflect.ValueOf(&document).Elem())
	encoder := json.NewEncoder(indenter{w})
	encoder.SetEscapeHTML(false)
	return encoder.Encode(document)
}

// indenter is given a whole document at once. Unlike the encoder's own indenting, json.Indent
// makes room for the result before it starts, which spares a large job's report much copying.
type indenter struct{ w io.Writer }

func (i indenter) Write(document []byte) (int, error) {
	var indented bytes.Buffer
	if err := json.Indent(&indented, document, "", "  "); err != nil {
		return 0, err
	}
	_, err := indented.WriteTo(i.w)
	return len(document), err
}

// fill replaces the nil slices and maps in v with empty ones. It copies
// whatever v refers to, which still belongs to the caller.
func fill(v reflect.Value) {
	filled := func(original reflect.Value) reflect.Value {
		clone := reflect.New(original.Type()).Elem()
		clone.Set(original)
		fill(clone)
		return clone
	}
	switch v.Kind() {
	case reflect.Interface:
		if !v.IsNil() {
			v.Set(filled(v.Elem()))
		}
	case reflect.Pointer:
		if !v.IsNil() {
			v.Set(filled(v.Elem()).Addr())
		}
	case reflect.Struct:
		for i := range v.NumField() {
			if field := v.Field(i); field.CanSet() {
				fill(field)
			}
		}
	case reflect.Slice:
		clone := reflect.MakeSlice(v.Type(), v.Len(), v.Len())
		reflect.Copy(clone, v)
		for i := range clone.Len() {
			fill(clone.Index(i))
		}
		v.Set(clone)
	case reflect.Map:
		clone := reflect.MakeMapWithSize(v.Type(), v.Len())
		for key, value := range v.Seq2() {
			clone.SetMapIndex(key, filled(value))
		}
		v.Set(clone)
	}
}
