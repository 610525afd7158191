package folder

// FullPath returns a path by which image i can be opened.
func (d *Dataset) FullPath(i int) string { return d.fullPath(d.files[i].path) }
