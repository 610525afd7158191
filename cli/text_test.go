package cli

import "testing"

func TestAValueNearOneIsNotShownAsOne(t *testing.T) {
	for x, want := range map[float64]string{0.12345: "0.123", 0.99123: "0.9912", 0.9999: "0.9999", 0.99995: "0.99995", 1: "1"} {
		if got := valueText(x); got != want {
			t.Errorf("%v is shown as %s, want %s", x, got, want)
		}
	}
}
