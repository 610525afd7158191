package serve

// This file watches a classifier's answers, for the metrics, the page and Config.KeepUnsure.

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gaggle-ml/gaggle/internal/engine/scores"
	"github.com/gaggle-ml/gaggle/serve/internal/drift"
	"github.com/gaggle-ml/gaggle/serve/internal/unsure"
)

// noteAnswers records what a classifier made of a request's images.
func (h *Handler) noteAnswers(x *exchange, v *version) {
	outputs := x.outputs[0].Floats()
	rows := len(outputs) / v.classes
	keeps := h.unsure != nil && len(x.files) == rows
	first := 0
	if !keeps {
		first = max(rows-drift.Size, 0) // the window would drop the others
	}
	for i := first; i < rows; i++ {
		row := outputs[i*v.classes:][:v.classes]
		class := v.best(row)
		confidence := float32(v.model.Probability(row, class))
		v.answers.Add(class, confidence)
		if keeps {
			image := unsure.Image{Content: x.files[i].content, Label: v.model.Label(class), Confidence: confidence}
			h.unsure.Offer(image, x.ended)
		}
	}
}

// maxListed is the most classes that have a series, or a line on the page, of their own.
const maxListed = 20

// A comparison sets a version's latest answers beside those of its validation rows.
type comparison struct {
	Live       drift.Shares   `json:"live"`
	Validation drift.Shares   `json:"validation"` // with no rows, if the model has no record of them
	Verdict    *drift.Verdict `json:"verdict"`    // nil until both have enough rows
	MinRows    int            `json:"min_rows"`
	BandEnds   []float64      `json:"band_ends"`
	Classes    []classShare   `json:"classes"`
}

// A classShare is the share of the answers that a class has, or that all the classes that are not listed have.
type classShare struct {
	Class      string  `json:"class"` // its number, or "other"
	Label      string  `json:"label"`
	Live       float64 `json:"live"`
	Validation float64 `json:"validation"`
}

// compareAnswers returns nil unless a classifier is live. Of too many classes, it lists those of the greatest rank.
func (h *Handler) compareAnswers(rank func(live, validation float64) float64) *comparison {
	v, err := h.acquire()
	if err != nil {
		return nil
	}
	defer v.requests.Done()
	if v.classes == 0 {
		return nil
	}
	count := len(v.jsonLabels)
	c := &comparison{
		Live: v.answers.Shares(count), Validation: drift.Recorded(&v.model.Info),
		MinRows: drift.MinRows, BandEnds: scores.BandEnds[:],
	}
	c.Verdict = drift.Compare(c.Live, c.Validation)

	all := make([]classShare, count)
	for class := range all {
		all[class] = classShare{Class: strconv.Itoa(class), Label: v.model.Label(class), Live: c.Live.Classes[class]}
	}
	for class, share := range c.Validation.Classes {
		all[class].Validation = share
	}
	c.Classes = shortlist(all, rank)
	return c
}

// shortlist returns up to maxListed classes, and then the sum of any others.
func shortlist(all []classShare, rank func(live, validation float64) float64) []classShare {
	if len(all) <= maxListed {
		return all
	}
	slices.SortStableFunc(all, func(a, b classShare) int {
		return cmp.Compare(rank(b.Live, b.Validation), rank(a.Live, a.Validation))
	})
	other := classShare{Class: "other"}
	for _, c := range all[maxListed:] {
		other.Live += c.Live
		other.Validation += c.Validation
	}
	return append(all[:maxListed], other)
}

var (
	driftMetric = answersMetric("drift",
		"1 while the latest answers differ from those of the validation rows; absent with no record of those.")
	rowsMetric       = answersMetric("compared_rows", "The latest answers, and the validation rows.", "of")
	classMetric      = answersMetric("class_share", "The share of the rows taken for a class.", "of", "class", "label")
	confidenceMetric = answersMetric("confidence", "The mean probability of the class that a row was taken for.", "of")
	bandMetric       = answersMetric("confidence_share", "The share of the rows in a band of confidence.", "of", "up_to")
)

func answersMetric(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("gaggle_"+name, help, append([]string{"model"}, labels...), nil)
}

// An answersCollector works out the metrics of a server's answers when they are scraped.
type answersCollector struct{ *Server }

func (answersCollector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{driftMetric, rowsMetric, classMetric, confidenceMetric, bandMetric} {
		out <- desc
	}
}

func (s answersCollector) Collect(out chan<- prometheus.Metric) {
	for _, f := range s.sortedFollowers() {
		// The live answers have no say in which classes are listed, so a version's series never change.
		c := f.compareAnswers(func(_, validation float64) float64 { return validation })
		if c == nil {
			continue
		}
		c.collect(func(desc *prometheus.Desc, value float64, labels ...string) {
			labels = append([]string{f.name}, labels...)
			out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
		})
	}
}

// collect passes each series to gauge.
func (c *comparison) collect(gauge func(desc *prometheus.Desc, value float64, labels ...string)) {
	side := func(of string, s drift.Shares, share func(classShare) float64) {
		gauge(rowsMetric, float64(s.Rows), of)
		if s.Rows == 0 {
			return
		}
		gauge(confidenceMetric, s.Confidence, of)
		for band, end := range c.BandEnds {
			gauge(bandMetric, s.Bands[band], of, strconv.FormatFloat(end, 'g', -1, 64))
		}
		for _, class := range c.Classes {
			gauge(classMetric, share(class), of, class.Class, strings.ToValidUTF8(class.Label, "\ufffd"))
		}
	}
	side("live", c.Live, func(c classShare) float64 { return c.Live })
	side("validation", c.Validation, func(c classShare) float64 { return c.Validation })

	switch {
	case c.Verdict != nil && c.Verdict.Drifted:
		gauge(driftMetric, 1)
	case c.Validation.Rows > 0:
		gauge(driftMetric, 0)
	}
}
