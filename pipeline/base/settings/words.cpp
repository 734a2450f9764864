#include "pipeline/base/settings/words.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <filesystem>
#include <numeric>
#include <utility>
#include <vector>

#include "hd/error.hpp"
#include "pipeline/base/text/text.hpp"

namespace hd {
namespace {

// Levenshtein's distance, a row at a time.
std::size_t edits(std::string_view a, std::string_view b) {
    std::vector<std::size_t> row(b.size() + 1);
    std::iota(row.begin(), row.end(), 0);
    for (const char letter : a) {
        std::size_t diagonal = row[0]++;
        for (std::size_t j = 1; j < row.size(); ++j) {
            const std::size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
            diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
        }
    }
    return row.back();
}

}  // namespace

std::string_view mask_path(std::string_view item) {
    for (const std::string_view form : {"channels:", "sigproc:", "presto:", "keep:", "drop:"}) {
        std::error_code unknown;
        if (item.starts_with(form) && !std::filesystem::exists(item, unknown)) return item.substr(form.size());
    }
    return item;
}

std::string suggestion(std::string_view word, std::span<const std::string> known) {
    const auto best = std::ranges::min_element(known, {}, [&](const std::string& k) { return edits(word, k); });
    if (best == known.end() || 2 * edits(word, *best) > std::max(word.size(), best->size())) return "";
    return fmt::format(" Did you mean {}?", *best);
}

double parse_number(std::string_view name, std::string_view text) {
    if (const std::optional<double> value = input::to_number(text)) return *value;
    throw ConfigError(fmt::format("{} = '{}' is not a number. Write it like 1200 or 0.5, with no unit.", name, text));
}

std::int64_t parse_whole(std::string_view name, std::string_view text) {
    const double value = parse_number(name, text);
    if (!input::is_whole(value)) {
        throw ConfigError(fmt::format("{} = {} must be a whole number of at most 15 digits.", name, text));
    }
    return static_cast<std::int64_t>(value);
}

}  // namespace hd
