#include "pipeline/results/plot/labels.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "hd/error.hpp"

namespace hd::plot {

void check_format(const std::string& format, double dpi) {
    if (format != "png" && format != "pdf" && format != "svg")
        throw ConfigError(fmt::format("The format is '{}'. Choose png, pdf or svg.", format));
    if (!(dpi >= 36 && dpi <= 1200))
        throw ConfigError(fmt::format("The resolution is {} dpi. Choose from 36 to 1200.", dpi));
}

std::string name_among(std::size_t observation, const std::string& file, const std::string& own) {
    constexpr std::size_t longest_stem = 180;
    return fmt::format("{:04}-{}-{}", observation + 1,
                       std::filesystem::path(file).stem().string().substr(0, longest_stem), own);
}

std::string with_error(double value, double error) {
    if (!(error > 0 && std::isfinite(error))) return fmt::format("{:.2f}", value);
    const int decimals = std::clamp(1 - static_cast<int>(std::floor(std::log10(error))), 0, 4);
    return fmt::format("{:.{}f} ± {:.{}f}", value, decimals, error, decimals);
}

}  // namespace hd::plot
