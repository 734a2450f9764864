#include "pipeline/base/sites/sites.hpp"

#include <algorithm>
#include <cmath>

#include "hd/error.hpp"
#include "pipeline/base/text/table.hpp"
#include "pipeline/base/text/text.hpp"

namespace hd {
namespace {

constexpr auto sites = std::to_array<Site>({
#include "data/sites.inc"
});

/// The Earth's surface lies between these distances from its centre.
constexpr double least_radius_m = 6.35e6, most_radius_m = 6.39e6;

std::optional<Site> site_named(std::string_view name) {
    const std::string plain = input::plain_name(name);
    for (const Site& site : sites) {
        if (std::ranges::count(input::words(site.names), plain) > 0) return site;
    }
    return {};
}

std::optional<Site> site_at(std::string_view text) {
    const auto parts = input::words(text, ", \t");
    Site site;
    if (parts.size() != site.position_m.size()) return {};
    for (std::size_t i = 0; i < parts.size(); ++i) site.position_m[i] = input::to_number(parts[i]).value_or(NAN);
    const double radius = std::hypot(site.position_m[0], site.position_m[1], site.position_m[2]);
    if (!(radius > least_radius_m && radius < most_radius_m)) return {};
    return site;
}

}  // namespace

Site parse_site(std::string_view text) {
    if (const auto site = site_named(text)) return *site;
    if (const auto site = site_at(text)) return *site;
    std::string names;
    for (const Site& site : sites) names.append(" ").append(input::words(site.names).front());
    throw ConfigError("telescope = '" + std::string(text) +
                      "' is no site. Give a place on the Earth as X,Y,Z in metres from its centre, or one of:" + names +
                      ".");
}

std::optional<Site> site_of(const Header& header, const Settings& settings) {
    if (!settings.telescope.empty()) return parse_site(settings.telescope);
    if (header.format != "psrfits" && header.format != "dada") return {};
    return site_named(header.telescope);
}

}  // namespace hd
