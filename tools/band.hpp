#pragma once

#include <algorithm>
#include <string>
#include <utility>

#include "hd/error.hpp"
#include "pipeline/base/text/text.hpp"

namespace hd::cli {

/// The low and the high edge that --band gives, in MHz.
inline std::pair<double, double> parse_band(const std::string& text) {
    std::string range = input::lower_case(text);
    if (range.ends_with("mhz")) range.resize(range.size() - 3);
    const auto edges = input::words(range, " -:,");
    const auto edge = [&](std::size_t i) { return edges.size() == 2 ? input::to_number(edges[i]).value_or(0) : 0; };
    if (edge(0) <= 0 || edge(1) <= 0 || edge(0) == edge(1)) {
        throw ConfigError("--band = '" + text + "' is not a band. Give two different edges in MHz, as in 1182-1582.");
    }
    return {std::min(edge(0), edge(1)), std::max(edge(0), edge(1))};
}

}  // namespace hd::cli
