package examples

import (
	"bufio"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gaggle-ml/gaggle/internal/mix"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

func TestRegressionGoesFromATableToAnEndpoint(t *testing.T) {
	dir := t.TempDir()
	if out, err := exec.Command("go", "build", "-o", dir, "./regression").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	// run trains on a table of so many prices, and returns what it printed and its address.
	run := func(rows int) (printed, url string) {
		table, r := []byte("area,age,price\n"), mix.Rand(0, "flats")
		for range rows {
			area, age := 30+170*r.Float64(), 80*r.Float64()
			table = fmt.Appendf(table, "%v,%v,%v\n", area, age, area*(4000-25*age))
		}
		path := WriteFile(filepath.Join(dir, "flats.csv"), table)
		cmd := exec.CommandContext(t.Context(), filepath.Join(dir, "regression"), "-addr", "127.0.0.1:0", path, dir+"/r")
		lines := bufio.NewScanner(Must(cmd.StdoutPipe()))
		cmd.Stderr = cmd.Stdout
		OK(cmd.Start())
		t.Cleanup(func() { _ = cmd.Wait() }) // the test's context kills it
		for lines.Scan() {
			if url, ok := strings.CutPrefix(lines.Text(), "Listening on "); ok {
				return printed, url
			}
			printed += lines.Text() + "\n"
		}
		t.Fatal(printed)
		return "", ""
	}

	// A few rows give a worse model, which must not replace the first.
	for i, rows := range []int{2000, 40} {
		printed, url := run(rows)
		if !strings.Contains(printed, fmt.Sprintf("Version %d is stored. Live: %v", i+1, i == 0)) {
			t.Errorf("%d rows gave %q", rows, printed)
		}
		request := `{"inputs": [{"name": "input", "datatype": "FP32", "shape": [2, 2], "data": [100, 40, 150, 20]}]}`
		response := Must(http.Post(url+"/v2/models/table/infer", "application/json", strings.NewReader(request)))
		var reply struct {
			Version string `json:"model_version"`
			Outputs []struct{ Data []float64 }
		}
		OK(json.NewDecoder(response.Body).Decode(&reply))
		response.Body.Close()
		if reply.Version != "1" || len(reply.Outputs) != 1 || len(reply.Outputs[0].Data) != 2 {
			t.Fatalf("got %s, %+v", response.Status, reply)
		}
		for row, want := range []float64{300_000, 525_000} {
			if got := reply.Outputs[0].Data[row]; math.Abs(got/want-1) > 0.05 {
				t.Errorf("row %d gave %v, want about %v", row, got, want)
			}
		}
	}
}
