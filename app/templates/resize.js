// Bokeh skips a plot's layout if a container has already noted the plot's new size, as happens when
// text arrives beside it while its tab opens. The plot would then run on under its neighbours.
{
  const view = Bokeh.Models.Plot.prototype.default_view.prototype, inherited = view.after_resize
  view.after_resize = function () {
    inherited.call(this)
    const {bbox, layout} = this
    const differs = side => Math.abs(bbox[side] - layout.bbox[side]) > 1
    if (this.is_displayed && layout && ["width", "height"].some(differs)) this.compute_layout()
  }
}
