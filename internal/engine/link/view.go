package link

import "github.com/gaggle-ml/gaggle/internal/engine/graph"

// View returns a *nn.Net that runs g on the weights of another, which has all of g's Params.
var View func(net any, g *graph.Graph) any
