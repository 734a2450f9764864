#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "hd/header.hpp"

namespace hd {

/// Two more decimals than format_mjd() has.
std::string long_mjd(const Epoch& epoch, double seconds = 0);

/// A DM as PRESTO's names have it: with two decimals, or more if it needs them.
std::string presto_dm(double dm);

/// The .inf of a series that is made from data with `header`, at `dm`. It has no way to say that a number is unknown.
std::string presto_info(const Header& header, const std::string& base, double dm, std::int64_t samples,
                        std::string_view note);

}  // namespace hd
