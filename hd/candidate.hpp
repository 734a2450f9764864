#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace hd {

/// What sifting and the score go by. docs/outputs.md and docs/score.md define each.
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

    // These are NaN for an event that has a fault of its own, or was not measured.
    float sweep_widths = NAN;       ///< time that its sweep takes to cross its band, in widths
    float smear_widths = NAN;       ///< time that its sweep takes to cross a channel, in widths
    float band_share = NAN;         ///< its band, as a share of the channels
    float sweep_index = NAN;        ///< the power of 1/frequency that its arrival follows; dispersion gives 2
    float sweep_index_error = NAN;  ///< its standard error
    float stagger_share = NAN;      ///< share of its power in arrivals that lie off any smooth sweep
    float widening = NAN;           ///< logarithm of its width at the bottom of its band over that at the top
    float squareness = NAN;         ///< 0 for a bell in time, and 1 for a boxcar
    float before_share = NAN;       ///< power just before it in its band, over its own
    float after_share = NAN;        ///< power just after it in its band, over its own
    float edge_step = NAN;          ///< how far its spectrum drops at the ends of its band, over its mean
    float edge_snr = NAN;           ///< sigmas by which abrupt ends fit its spectrum better than smooth ones
    float patchy_share = NAN;       ///< share of its power in broad patches of its spectrum
    float grain_share = NAN;        ///< share of its power that differs between neighbouring channels
    float stray_snr = NAN;          ///< S/N of the best track that leaves the sweep at an end of its band
    float crossing_snr = NAN;       ///< S/N of the best undispersed impulse that crosses it
    float unrest = NAN;             ///< variance of its channels at other times, over that of noise
    float unrest_outside = NAN;     ///< the same, of the other channels
    float echo_snr = NAN;           ///< S/N of the brightest thing at its DM and width in the preceding data
    float score = NAN;              ///< 0 to 1: how like a pulse from the sky all this makes it

    struct Field {
        std::string_view name;
        float Features::* value;
    };
    static constexpr std::array<Field, 31> fields() {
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
                 {"dm_outside", &Features::dm_outside},
                 {"sweep_widths", &Features::sweep_widths},
                 {"smear_widths", &Features::smear_widths},
                 {"band_share", &Features::band_share},
                 {"sweep_index", &Features::sweep_index},
                 {"sweep_index_error", &Features::sweep_index_error},
                 {"stagger_share", &Features::stagger_share},
                 {"widening", &Features::widening},
                 {"squareness", &Features::squareness},
                 {"before_share", &Features::before_share},
                 {"after_share", &Features::after_share},
                 {"edge_step", &Features::edge_step},
                 {"edge_snr", &Features::edge_snr},
                 {"patchy_share", &Features::patchy_share},
                 {"grain_share", &Features::grain_share},
                 {"stray_snr", &Features::stray_snr},
                 {"crossing_snr", &Features::crossing_snr},
                 {"unrest", &Features::unrest},
                 {"unrest_outside", &Features::unrest_outside},
                 {"echo_snr", &Features::echo_snr},
                 {"score", &Features::score}}};
    }
};

/// A small picture in frequency and time, in units of the noise of one cell. Empty if none was kept.
struct DynamicSpectrum {
    int bands = 0;  ///< equal shares of the channels, the highest frequency first
    int bins = 0;
    double first_s = 0;  ///< when the first bin begins, in the highest channel
    double bin_s = 0;
    std::vector<float> values;  ///< [bands][bins]
};

/// A candidate, dedispersed and cleaned.
struct Cutout : DynamicSpectrum {
    DynamicSpectrum recorded{};  ///< its whole sweep, neither dedispersed nor cleaned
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

    /// How often the run's background gave a candidate as convincing; NaN if it has none.
    float false_per_hour = NAN;
    bool false_is_limit = false;  ///< it gave none, so that this is an upper limit
    std::string label{};          ///< "real" or "interference", if it has been given one
    float fetch = NAN;            ///< FETCH's probability that it is real, if that has been read in
};

/// What puts candidates in order.
enum class Ranking : std::uint8_t { snr, score };

/// Whether `a` comes before `b`. Those without a score follow the rest, and S/N decides among equals.
inline bool ranks_before(const Candidate& a, const Candidate& b, Ranking ranking = Ranking::score) {
    const auto score = [&](const Candidate& c) {
        return ranking == Ranking::score && c.features.score >= 0 ? c.features.score : -1;
    };
    return score(a) != score(b) ? score(a) > score(b) : a.snr > b.snr;
}

}  // namespace hd
