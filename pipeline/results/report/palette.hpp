#pragma once

#include <array>
#include <cstdint>

/// The colours of the page and the plots. All can be told apart with the common kinds of colour blindness.
namespace hd::report {

/// 0xRRGGBB.
using Colour = std::uint32_t;

inline constexpr Colour ink = 0x1c2430;
inline constexpr Colour muted = 0x9aa3ad;  ///< rejected candidates, and those of no family
inline constexpr Colour blank = 0xe4e7eb;  ///< where a picture has no data

/// Evenly spaced stops of viridis, whose lightness rises steadily.
inline constexpr std::array<Colour, 9> brightness = {0x440154, 0x472d7b, 0x3b528b, 0x2c728e, 0x21918c,
                                                     0x28ae80, 0x5ec962, 0xaddc30, 0xfde725};
/// For the masked share. The stops rise quickly at first, so that a brief mask shows.
inline constexpr std::array<Colour, 9> shade = {0xffffff, 0xf3c79e, 0xeba869, 0xe38d3d, 0xdb7419,
                                                0xcf5f00, 0xb55100, 0x9a4300, 0x7f3500};
/// Okabe and Ito's colours for categories. They are used in turn.
inline constexpr std::array<Colour, 7> categories = {0x0072b2, 0xd55e00, 0x009e73, 0xe69f00,
                                                     0xcc79a7, 0x56b4e9, 0x000000};

}  // namespace hd::report
