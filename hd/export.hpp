#pragma once

#include <optional>
#include <string>

namespace hd {

/// Seconds that a cut holds before and after a sweep.
inline constexpr double default_cut_margin_s = 0.25;

/// What a VOEvent says that the data cannot tell. What is not set is left out of the packet.
struct VoeventOptions {
    std::string role = "test";  ///< or "observation", which needs the next three
    std::string ivorn{};        ///< "ivo://institute/instrument"
    std::string contact_name{};
    std::string contact_email{};
    std::string observatory{};  ///< in place of the header's telescope
    std::string backend{};
    std::optional<double> beam_major{}, beam_minor{};  ///< semi-axes, arcmin
    std::optional<double> beam_angle{};                ///< degrees
    std::optional<double> position_error{};            ///< degrees; by default beam_major
    std::optional<double> npol{};                      ///< polarisations summed
    std::optional<double> bits{};                      ///< of a sample
    std::optional<double> gain{};                      ///< K/Jy
    std::optional<double> tsys{};                      ///< K
    std::optional<double> importance{};                ///< 0 to 1
};

}  // namespace hd
