#pragma once

// A candidate as a VOEvent 2.0 packet: a "detection" of the FRB standard (Petroff et al. 2017, arXiv:1710.08155).

#include <span>
#include <string>

#include "hd/candidate.hpp"
#include "hd/export.hpp"
#include "hd/header.hpp"

namespace hd {

/// Throws ConfigError for a value that no packet may carry, and if an observation does not say whose it is.
void validate(const VoeventOptions& options);

/// Valid options from items such as "tsys=28", whose keys are the names of the members. Throws ConfigError.
VoeventOptions parse_voevent_options(std::span<const std::string> items);

/// The XML, in UTF-8. Its IVORN ends in the time of the call. `options` must be valid.
std::string format_voevent(const Candidate& candidate, const Header& header, const VoeventOptions& options);

}  // namespace hd
