#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "hd/mask.hpp"

namespace hd::input {

/// One flag for each channel, in file order.
using ChannelFlags = std::vector<bool>;

/// Flags the channels that a --zap text names. Throws ConfigError.
void flag_zapped(const Header& header, std::string_view zap, ChannelFlags& flags);

/// Flags the channels that a text file names. `form` is a prefix that mask_path() knows, or is empty to tell from the
/// text.
void flag_listed(const Header& header, const std::string& path, std::string_view form, ChannelFlags& flags);

/// Flags the channels that an rfifind mask leaves out throughout, and appends what it leaves out for a while.
void add_rfifind(const Header& header, std::string_view name, std::string_view bytes, ChannelFlags& flags,
                 std::vector<MaskedRegion>& regions);

/// Channel numbers from the lowest frequency up, which is how PRESTO counts.
std::vector<int> ascending_channels(const Header& header);

/// A region, for all time, for each run of flagged channels.
std::vector<MaskedRegion> flagged_runs(const ChannelFlags& flags);

}  // namespace hd::input
