#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace hd {

/// What sifting goes by. docs/outputs.md defines each.
struct Features {
    float zero_dm_ratio = 0;   ///< S/N of the best undispersed template, over the candidate's
    float peak_share = 0;      ///< share of the signal in the strongest few channels
    float masked_share = 0;    ///< share of its band that was masked or outside the data
    float noise = 1;           ///< measured noise at its width, band and DM, over that of white noise
    float scatter_s = 0;       ///< scattering time of the best template, at the middle of its band
    float shadow_snr = 0;      ///< S/N lent to it by brighter events whose sweeps it crosses
    float clipped_share = 0;   ///< share of the data around it that the cleaning weighed down
    float restored_share = 0;  ///< share of its own sweep that the cleaning weighed down, and measuring took back
    float gap_share = 0;       ///< share of its S/N that the median moment of its sweep lacks
    float line_ratio = 0;      ///< S/N of a sweep that is straight in frequency, over that of a dispersed one
    float dm_outside = 0;      ///< its best DM, if that is plainly outside the range searched

    struct Field {
        std::string_view name;
        float Features::* value;
    };
    static constexpr std::array<Field, 11> fields() {
        return {{{"zero_dm_ratio", &Features::zero_dm_ratio},
                 {"peak_share", &Features::peak_share},
                 {"masked_share", &Features::masked_share},
                 {"noise", &Features::noise},
                 {"scatter_s", &Features::scatter_s},
                 {"shadow_snr", &Features::shadow_snr},
                 {"clipped_share", &Features::clipped_share},
                 {"restored_share", &Features::restored_share},
                 {"gap_share", &Features::gap_share},
                 {"line_ratio", &Features::line_ratio},
                 {"dm_outside", &Features::dm_outside}}};
    }
};

/// A small dedispersed picture of a candidate, in units of the noise of one cell. Empty if none was kept.
struct Cutout {
    int bands = 0;  ///< equal shares of the channels, the highest frequency first
    int bins = 0;
    double first_s = 0;  ///< when the first bin begins, in the highest channel
    double bin_s = 0;
    std::vector<float> values;  ///< [bands][bins]
};

/// A measured event: one row of candidates.csv, or of rejected.csv if it has a reason.
struct Candidate {
    std::int64_t id = 0;  ///< running number within the observation, from 1, shared by accepted and rejected
    double time_s = 0;    ///< the centre, in the highest channel, from the start of the file
    float snr = 0;
    float snr_boxcar = 0;
    double dm = 0;
    float dm_error = 0;
    float width_s = 0;
    float freq_low_mhz = 0;
    float freq_high_mhz = 0;
    std::int64_t members = 0;
    Features features;
    Cutout cutout;
    std::string reason;  ///< why it was rejected; empty if it was accepted
    /// Numbers its measurement among those of the run, from 1. 0 if it was not measured, and has its best hit's values.
    std::int64_t event = 0;
    std::int64_t trigger = 0;  ///< numbers the provisional candidates of a stream from 1, and is kept by the final one
    std::int64_t table_sample = -1;  ///< if it is a row of another tool's table that numbers its samples
};

}  // namespace hd
