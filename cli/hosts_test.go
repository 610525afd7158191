package cli

import "testing"

func TestParseOrigin(t *testing.T) {
	for text, want := range map[string]string{
		"*": "*", "http://localhost:5173/": "http://localhost:5173", "https://App.example:443": "https://app.example",
		"http://app.example:8080": "http://app.example:8080",
		"localhost:5173":          "", "http://app.example/page": "", "https://*.example": "", "null": "", "": "",
	} {
		if got, err := parseOrigin(text); got != want || (err != nil) != (want == "") {
			t.Errorf("%q gave %q and %v, want %q", text, got, err, want)
		}
	}
}
