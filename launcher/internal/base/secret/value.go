package secret

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
	"unicode/utf8"
)

// Value returns v without credentials in any text that its JSON would show. v itself is not changed;
// the result shares with it the parts that hold no credential.
//
// A list of strings is also read as a command line, and a named map of strings, such as job.Env,
// as variables. A named string, such as job.Class, is one of rankwatch's own words and stays.
func Value[T any](v T) T {
	w := walker{pointers: map[pointer]reflect.Value{}, harmless: map[string]bool{}}
	if clean := w.walk(reflect.ValueOf(&v).Elem()); clean.IsValid() {
		reflect.ValueOf(&v).Elem().Set(clean)
	}
	return v
}

type pointer struct {
	address uintptr
	to      reflect.Type
}

// walker's methods return the redacted copy of a value, or unchanged if it needs none.
type walker struct {
	// pointers are visited once: thousands of ranks share one stack.
	pointers map[pointer]reflect.Value
	// harmless strings are read once: thousands of ranks wait for the same thing.
	harmless map[string]bool
}

// maxHarmless bounds the strings that a walker remembers. Where every rank has words of its own, that costs more than it saves.
const maxHarmless = 4096

var (
	unchanged   reflect.Value
	stringType  = reflect.TypeFor[string]()
	rawJSONType = reflect.TypeFor[json.RawMessage]()
)

func (w walker) walk(v reflect.Value) reflect.Value {
	switch v.Kind() {
	case reflect.String:
		if v.Type() != stringType || v.Len() == 0 || w.harmless[v.String()] {
			return unchanged
		}
		if clean := Text(v.String()); clean != v.String() {
			return reflect.ValueOf(clean)
		}
		if len(w.harmless) == maxHarmless {
			clear(w.harmless)
		}
		w.harmless[v.String()] = true
	case reflect.Interface:
		return w.walk(v.Elem())
	case reflect.Pointer:
		return w.pointer(v)
	case reflect.Struct:
		return w.fields(v)
	case reflect.Slice, reflect.Array:
		return w.list(v)
	case reflect.Map:
		return w.entries(v)
	}
	return unchanged
}

func (w walker) pointer(v reflect.Value) reflect.Value {
	key := pointer{v.Pointer(), v.Type()}
	earlier, visited := w.pointers[key]
	if visited || v.IsNil() {
		return earlier
	}
	w.pointers[key] = unchanged
	if clean := w.walk(v.Elem()); clean.IsValid() {
		w.pointers[key] = copyOf(clean, v.Type().Elem()).Addr()
	}
	return w.pointers[key]
}

func copyOf(v reflect.Value, as reflect.Type) reflect.Value {
	copied := reflect.New(as).Elem()
	copied.Set(v)
	return copied
}

func (w walker) fields(v reflect.Value) reflect.Value {
	result := unchanged
	for i := range v.NumField() {
		if !v.Field(i).CanInterface() {
			continue
		}
		if clean := w.walk(v.Field(i)); clean.IsValid() {
			if !result.IsValid() {
				result = copyOf(v, v.Type())
			}
			result.Field(i).Set(clean)
		}
	}
	return result
}

func (w walker) list(v reflect.Value) reflect.Value {
	isSlice := v.Kind() == reflect.Slice
	switch {
	case v.Len() == 0:
		return unchanged
	case v.Type() == rawJSONType:
		return w.rawJSON(v.Bytes())
	case isSlice && v.Type().Elem().Kind() == reflect.Uint8:
		// Binary data would be damaged, and shows no text.
		if data := v.Bytes(); utf8.Valid(data) {
			return reflect.ValueOf([]byte(Text(string(data)))).Convert(v.Type())
		}
		return unchanged
	case isSlice && v.Type().Elem() == stringType:
		args := v.Convert(reflect.TypeFor[[]string]()).Interface().([]string)
		if clean := Args(args); !slices.Equal(clean, args) {
			return reflect.ValueOf(clean).Convert(v.Type())
		}
		return unchanged
	}
	result := unchanged
	for i := range v.Len() {
		if clean := w.walk(v.Index(i)); clean.IsValid() {
			if !result.IsValid() {
				result = copyOfList(v)
			}
			result.Index(i).Set(clean)
		}
	}
	return result
}

func copyOfList(v reflect.Value) reflect.Value {
	if v.Kind() == reflect.Array {
		return copyOf(v, v.Type())
	}
	return reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v)
}

func (w walker) rawJSON(data []byte) reflect.Value {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var document any
	if decoder.Decode(&document) != nil {
		return unchanged // it cannot be written out either
	}
	clean := w.walk(reflect.ValueOf(document))
	if !clean.IsValid() {
		return unchanged
	}
	data, _ = json.Marshal(clean.Interface()) // what was decoded can be encoded
	return reflect.ValueOf(json.RawMessage(data))
}

func (w walker) entries(v reflect.Value) reflect.Value {
	variables := v.Type().Name() != "" && v.Type().Key() == stringType && v.Type().Elem() == stringType
	result, changed := reflect.MakeMapWithSize(v.Type(), v.Len()), false
	for key, value := range v.Seq2() {
		if variables && isCredential(key.String(), value.String()) {
			value, changed = reflect.ValueOf(Hidden), true
		} else if clean := w.walk(value); clean.IsValid() {
			value, changed = clean, true
		}
		if clean := w.walk(key); clean.IsValid() {
			key, changed = clean, true
		}
		result.SetMapIndex(key, value)
	}
	if !changed {
		return unchanged
	}
	return result
}
