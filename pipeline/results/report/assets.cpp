#include "pipeline/results/report/assets.hpp"

#include "pipeline/base/io/embed.hpp"

namespace hd::report::assets {

HODR_EMBED(markup, HODR_WEB "/page.html")
HODR_EMBED(style, HODR_WEB "/page.css")
HODR_EMBED(plotly, HODR_PLOTLY)
HODR_EMBED(model_script, HODR_WEB "/model.js")
HODR_EMBED(charts_script, HODR_WEB "/charts.js")
HODR_EMBED(table_script, HODR_WEB "/table.js")
HODR_EMBED(details_script, HODR_WEB "/details.js")
HODR_EMBED(review_script, HODR_WEB "/review.js")

}  // namespace hd::report::assets
