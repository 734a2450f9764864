#pragma once

// What writing and reading a store must agree on.

#include <tuple>

#include "pipeline/results/store/store.hpp"

namespace hd::store_layout {

inline constexpr int application_id = 0x686f6472;  // "hodr"

#pragma pack(push, 4)
/// A hit without its padding.
struct PackedHit {
    double time;
    float dm, width, snr, delay_top, delay_bottom;
};
#pragma pack(pop)
static_assert(sizeof(PackedHit) == 28 && sizeof(MaskedRegion) == 24 && sizeof(Footprint) == 16);

/// What a label is kept under. A row of another tool's table has no event.
inline std::int64_t label_key(const Candidate& candidate) {
    return candidate.event > 0 ? candidate.event : -candidate.id;
}

// Each of these lists a table's columns once, for both writing and reading.

auto columns(auto& h, const Header& /*type*/) {
    return std::tie(h.file, h.format, h.source_name, h.telescope, h.ra_deg, h.dec_deg, h.beam, h.start.mjd,
                    h.start.seconds, h.tsamp, h.samples, h.channel_mhz, h.freq_mhz, h.removed_dm, h.coherent_dm,
                    h.barycentric, h.summed_mhz);
}

auto columns(auto& e, const Extent& /*type*/) { return std::tie(e.first_sample, e.samples, e.trigger, e.user_mask); }

auto columns(auto& s, const Summary& /*type*/) {
    return std::tie(s.seconds_read, s.seconds_searched, s.bandwidth_mhz, s.masked_share, s.hits, s.bandpass);
}

auto columns(auto& n, const NoiseRecord& /*type*/) {
    return std::tie(n.start_s, n.end_s, n.sample_s, n.spectra, n.removed, n.variance, n.clipped_share);
}
auto columns(auto& h, const Hit& /*type*/) {
    return std::tie(h.time, h.dm, h.width, h.snr, h.delay_top, h.delay_bottom);
}

auto columns(auto& c, const Candidate& /*type*/) {
    return std::apply(
        [&](auto... field) {
            return std::tie(c.time_s, c.snr, c.snr_boxcar, c.dm, c.dm_error, c.width_s, c.freq_low_mhz, c.freq_high_mhz,
                            c.features.*field.value...);
        },
        Features::fields());
}

}  // namespace hd::store_layout
