#include "pipeline/search/sift/shadow.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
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

float reach_of(const Event& event) {
    const Footprint& lowest = event.footprint.back();
    return 2 * loud_sigmas * lowest.sigma_s + std::abs(lowest.late_s);
}

}  // namespace

Lender::Lender(const Event& event, std::vector<float> own_snr)
    : time_s(event.candidate.time_s), dm(event.candidate.dm), reach_s(reach_of(event)), own(std::move(own_snr)) {
    raising.resize(event.candidate.reason.empty() ? own.size() : 0);
    for (std::size_t g = 0; g < raising.size(); ++g)
        raising[g] = std::min(own[g], loud_sigmas) * std::sqrt(event.footprint[g].sigma_s);
}

Shadow::Shadow(const Event& event) : event_(&event), sensing_(event.footprint.size()) {
    if (event.footprint.empty()) return;
    reach_s_ = reach_of(event);
    // Two Gaussians overlap for 2 sqrt(pi sigma_1 sigma_2).
    std::ranges::transform(event.footprint, sensing_.begin(), [](const Footprint& channel) {
        return channel.weight * std::sqrt(std::numbers::pi_v<float> * channel.sigma_s) * (2 / baseline_s);
    });
}

bool Shadow::touches(const Band& band, const Lender& lender) const {
    const double top_gap = event_->candidate.time_s - lender.time_s;
    const double bottom_gap = top_gap + (event_->candidate.dm - lender.dm) * band.delay.back();
    return top_gap * bottom_gap <= 0 || std::min(std::abs(top_gap), std::abs(bottom_gap)) <= reach_s_ + lender.reach_s;
}

void Shadow::add_baseline(const Band& band, const Lender& lender) {
    if (lender.raising.empty()) return;
    const double top_gap = event_->candidate.time_s - lender.time_s;
    const double dm_gap = event_->candidate.dm - lender.dm;
    // The first coarse channel in which the gap has passed a value.
    const auto passing = [&](double gap) {
        const auto is_short = [&](const Span& channel) {
            return (top_gap + dm_gap * channel.delay < gap) == (dm_gap >= 0);
        };
        if (!is_short(band.coarse.front())) return std::ptrdiff_t{0};
        if (is_short(band.coarse.back())) return std::ssize(band.coarse);
        return std::ranges::partition_point(band.coarse, is_short) - band.coarse.begin();
    };
    const auto [first, end] = std::minmax({passing(std::numeric_limits<double>::min()), passing(baseline_s)});
    if (first == end) return;
    raised_ += kernels::cpu::sum_products(std::span(sensing_).subspan(first, end - first), &lender.raising[first]);
}

void Shadow::add(const Band& band, const Event& lender, std::span<const float> own) {
    const double dm_gap = event_->candidate.dm - lender.candidate.dm;
    const double top_gap = event_->candidate.time_s - lender.candidate.time_s;
    lent_.resize(own.size());
    doubt_.resize(own.size());
    for (std::size_t g = 0; g < own.size(); ++g) {
        const Footprint& a = event_->footprint[g];
        const Footprint& b = lender.footprint[g];
        const float gap = static_cast<float>(top_gap + dm_gap * band.coarse[g].delay) + a.late_s - b.late_s;
        const auto extent = static_cast<float>(dm_gap * band.coarse[g].extent);
        const float variance = square(a.sigma_s) + square(b.sigma_s) + square(extent) * (1.0F / 12);
        if (square(gap) > 2 * square(loud_sigmas) * wing_variance * variance) continue;
        const float distance = square(gap) / (2 * variance);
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
