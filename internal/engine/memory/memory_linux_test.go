package memory

import (
	"path/filepath"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

func TestSharedMemoryIsNotFree(t *testing.T) {
	for controller, files := range map[string]map[string]string{
		"": {
			"memory.max": "1000\n", "memory.current": "900\n",
			"memory.stat": "anon 200\nfile 700\nshmem 400\nfile_mapped 5\nshmem_thp 0\n",
		},
		"memory": {
			"memory.limit_in_bytes": "1000\n", "memory.usage_in_bytes": "900\n",
			"memory.stat": "cache 7\nshmem 4\ntotal_cache 700\ntotal_shmem 400\n",
		},
	} {
		dir := t.TempDir()
		for name, text := range files {
			WriteFile(filepath.Join(dir, name), []byte(text))
		}
		if free, limited := cgroupLayouts[controller].available(dir); free != 400 || !limited {
			t.Errorf("with %v, %d bytes are free, want 400", files, free)
		}
	}
}
