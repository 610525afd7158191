// Package modelfile has what package models and the command must agree on about a model that is one file.
package modelfile

import "regexp"

// Assumed begins the notice that lists the preprocessing which had to be assumed for a file.
const Assumed = "The file does not give its preprocessing, so the usual is assumed"

var extension = regexp.MustCompile(`(?i)\.(onnx|pth?|ckpt|bin|safetensors)$`)

// HasExtension tells the name of a model's file from that of a folder, which may have a dot too.
func HasExtension(name string) bool { return extension.MatchString(name) }

// TrimExtension returns a name without the extension of a model's file.
func TrimExtension(name string) string { return extension.ReplaceAllString(name, "") }
