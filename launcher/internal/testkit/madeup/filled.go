package madeup

import "reflect"

// Filled returns a value with the text in every plain string that its JSON can show, and the number of those.
// Each list, map and pointer has one element. A type that holds itself does so once.
func Filled[T any](text string) (value T, strings int) {
	open := map[reflect.Type]int{}
	var fill func(v reflect.Value)
	fill = func(v reflect.Value) {
		open[v.Type()]++
		defer func() { open[v.Type()]-- }()
		switch v.Kind() {
		case reflect.String:
			if v.Type() == reflect.TypeFor[string]() {
				v.SetString(text)
				strings++
			}
		case reflect.Struct:
			for i := range v.NumField() {
				if v.Field(i).CanSet() && v.Type().Field(i).Tag.Get("json") != "-" {
					fill(v.Field(i))
				}
			}
		case reflect.Pointer:
			if open[v.Type().Elem()] < 2 {
				v.Set(reflect.New(v.Type().Elem()))
				fill(v.Elem())
			}
		case reflect.Slice:
			v.Set(reflect.MakeSlice(v.Type(), 1, 1))
			fill(v.Index(0))
		case reflect.Map:
			key, element := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
			fill(key)
			fill(element)
			v.Set(reflect.MakeMap(v.Type()))
			v.SetMapIndex(key, element)
		}
	}
	fill(reflect.ValueOf(&value).Elem())
	return value, strings
}
