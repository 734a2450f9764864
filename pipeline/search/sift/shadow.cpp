#include "pipeline/search/sift/shadow.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "kernels/condition.hpp"
#include "pipeline/base/statistics.hpp"
#include "pipeline/search/measure/constants.hpp"

namespace hd {
namespace {

/// The error that is common to all that is lent, as a share of it.
constexpr float common_doubt = model_doubt / 2;
/// s. About as long as a pulse stays in the channels' running means.
constexpr float baseline_s = kernels::baseline_chunks * 0.05F;

}  // namespace

void Shadow::add(const Band& band, const Event& lender, std::span<const float> own) {
    const Candidate& mine = event_->candidate;
    const Candidate& theirs = lender.candidate;
    const double dm_gap = mine.dm - theirs.dm;
    const double top_gap = mine.time_s - theirs.time_s;
    const double bottom_gap = top_gap + dm_gap * band.delay.back();
    const auto reach = [](const Footprint& lowest) {
        return 2 * loud_sigmas * lowest.sigma_s + std::abs(lowest.late_s);
    };
    if (theirs.reason.empty() && std::max(top_gap, bottom_gap) > 0 && std::min(top_gap, bottom_gap) < baseline_s) {
        for (std::size_t g = 0; g < own.size(); ++g) {
            const double gap = top_gap + dm_gap * band.coarse[g].delay;
            if (gap <= 0 || gap >= baseline_s) continue;
            const float overlap_s =
                2 * std::sqrt(std::numbers::pi_v<float> * event_->footprint[g].sigma_s * lender.footprint[g].sigma_s);
            raised_ += event_->footprint[g].weight * std::min(own[g], loud_sigmas) * overlap_s / baseline_s;
        }
    }
    if (top_gap * bottom_gap > 0 && std::min(std::abs(top_gap), std::abs(bottom_gap)) >
                                        reach(event_->footprint.back()) + reach(lender.footprint.back())) {
        return;
    }
    lent_.resize(own.size());
    doubt_.resize(own.size());
    for (std::size_t g = 0; g < own.size(); ++g) {
        const Footprint& a = event_->footprint[g];
        const Footprint& b = lender.footprint[g];
        const float gap = static_cast<float>(top_gap + dm_gap * band.coarse[g].delay) + a.late_s - b.late_s;
        const float variance =
            square(a.sigma_s) + square(b.sigma_s) + square(static_cast<float>(dm_gap * band.coarse[g].extent)) / 12;
        const float distance = square(gap) / (2 * variance);
        if (distance > square(loud_sigmas) * wing_variance) continue;
        const float peak = own[g] * std::sqrt(2 * a.sigma_s * b.sigma_s / variance);
        lent_[g] += peak * std::exp(-distance);
        doubt_[g] += square(model_doubt * peak * std::exp(-distance / wing_variance));
    }
}

std::vector<float> Shadow::own() const {
    std::vector<float> left;
    left.reserve(event_->footprint.size());
    for (const Footprint& channel : event_->footprint)
        left.push_back(channel.snr - (lent_.empty() ? 0 : lent_[left.size()]));
    return left;
}

float Shadow::crossing() const {
    float total = 0;
    for (std::size_t g = 0; g < lent_.size(); ++g) total += event_->footprint[g].weight * lent_[g];
    return std::max(total, 0.0F);
}

float Shadow::sure_snr() const {
    if (lent_.empty()) return event_->candidate.snr;
    float measured = 0;
    float signal = 0;
    float lent = 0;
    float variance = 1e-12F;
    for (std::size_t g = 0; g < lent_.size(); ++g) {
        const Footprint& channel = event_->footprint[g];
        const float trust = channel.weight / (1 + doubt_[g]);
        measured += channel.weight * channel.snr;
        signal += trust * (channel.snr - lent_[g]);
        lent += trust * lent_[g];
        variance += trust * channel.weight;
    }
    // Where nearly all its channels are in doubt, the rest may only be those that were masked for the lender.
    if (variance < common_doubt && measured < (1 + common_doubt) * crossing()) return 0;
    // The candidate's S/N may be a boxcar's, a little above that of the footprint.
    const float scale = measured > 0 ? event_->candidate.snr / measured : 1;
    signal += std::min(raised_, crossing()) * variance;
    return std::min(scale * signal / std::sqrt(variance + square(common_doubt * lent)), event_->candidate.snr);
}

}  // namespace hd
