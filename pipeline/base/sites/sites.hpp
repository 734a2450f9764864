#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "hd/header.hpp"
#include "hd/settings.hpp"

namespace hd {

/// A telescope's place on the Earth.
struct Site {
    std::array<double, 3> position_m{};  ///< ITRF
    std::string_view timing_name{};      ///< as timing programs know it; empty if they do not
    std::string_view names{};            ///< separated by blanks
};

/// The site that a `telescope` setting names, or gives as X,Y,Z. Throws ConfigError.
Site parse_site(std::string_view text);

/// The one in the settings, or else the one that the header names, unless that is only SIGPROC's number.
std::optional<Site> site_of(const Header& header, const Settings& settings);

}  // namespace hd
