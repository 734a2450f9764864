// What cleaning and measuring take as more than noise.
#pragma once

namespace hd::kernels {

/// Sigmas from which a sum is loud. Noise is so once in 16,000 times, which costs about a thousandth of the data.
inline constexpr float loud_sigmas = 4;
/// The trigger clips a part of the band only here, well above any hit's threshold, so that all such events are judged.
inline constexpr float broad_clip_sigmas = 2 * loud_sigmas;
/// Sigmas from which an estimated offset or excess is taken as real. Acting on mere noise would add to it.
inline constexpr float real_sigmas = 3;

}  // namespace hd::kernels
