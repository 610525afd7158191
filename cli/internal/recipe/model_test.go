package recipe

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gaggle-ml/gaggle/data/source"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
)

func TestAdaptingAPublishedModel(t *testing.T) {
	published := Must(models.New(models.Architecture{Name: "convnet", LayerSize: 2, Classes: 2, Library: "timm"}, 0))
	published.Labels = []string{"cat", "dog"}
	for folders, want := range map[string]struct{ labels, note string }{
		"dog":         {"cat dog", ""},
		"ant cat dog": {"cat dog ant", "New classes are appended"},
		"dog fox":     {"dog fox", "The last layer is new"},
	} {
		dir := t.TempDir()
		for name := range strings.FieldsSeq(folders) {
			WriteFile(filepath.Join(dir, name, "0.png"), Stripes(1).PNG(0))
		}
		m, note, err := adapt(t.Context(), Must(source.Open(t.Context(), dir, source.Config{})), published, 0, 0)
		OK(err)
		if !slices.Equal(m.Labels, strings.Fields(want.labels)) || !strings.HasPrefix(note, want.note) || (note == "") != (want.note == "") {
			t.Errorf("%s gave the classes %q, and the note %q", folders, m.Labels, note)
		}
	}
}
