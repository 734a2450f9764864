#include "pipeline/results/plot/font.hpp"

#include "pipeline/base/io/embed.hpp"

#ifdef HODR_FONT
namespace hd::plot {

HODR_EMBED(font_file, HODR_FONT)

}  // namespace hd::plot
#endif
