#pragma once

// Options that plot, fit and inject share.

#include <spdlog/fmt/fmt.h>

#include "hd/inject.hpp"
#include "hd/radiometer.hpp"
#include "pipeline/base/settings/words.hpp"
#include "pipeline/base/text/text.hpp"
#include "tools/command.hpp"

namespace hd::cli {

inline Range parse_range(const std::string& flag, std::string_view text) {
    const std::size_t colon = text.find(':');
    try {
        const double low = parse_number(flag, text.substr(0, colon));
        return {low, colon == std::string_view::npos ? low : parse_number(flag, text.substr(colon + 1))};
    } catch (const ConfigError&) {
        throw ConfigError(fmt::format("--{} {} cannot be read. Give a number, or a range such as 5:20.", flag, text));
    }
}

inline Option sefd_option(std::string_view purpose) {
    return {"sefd", "Jy", fmt::format("the system-equivalent flux density, for {}", purpose)};
}

inline Option polarisations_option() {
    return {"npol", "1|2", fmt::format("polarisations summed in the data (default: {})", Radiometer{}.polarisations)};
}

inline std::optional<Radiometer> radiometer_of(const Arguments& arguments) {
    if (!arguments.has("sefd")) {
        if (arguments.has("npol")) throw ConfigError("--npol counts only towards fluxes. Give --sefd too.");
        return {};
    }
    const std::int64_t polarisations = arguments.whole("npol", Radiometer{}.polarisations);
    return Radiometer{arguments.number("sefd", 0),
                      static_cast<int>(std::clamp<std::int64_t>(polarisations, -1e9, 1e9))};
}

}  // namespace hd::cli
