#include "pipeline/live/triggers/blocks.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <cmath>

namespace hd {

std::string HeimdallBlock::message(const Header& header) const {
    std::string text = fmt::format("{} {} {} {:02} {}\n", heimdall_stamp(header), heimdall_stamp(header, first_sample),
                                   first_sample, heimdall_beam(header), rows.size());
    for (const HeimdallRow& row : rows) text.append(row.fields()).append("\n");
    return text;
}

HeimdallBlocks::HeimdallBlocks(const Header& header, const BlockStyle& style,
                               std::function<void(const HeimdallBlock&)> take)
    : header_(header), gulp_(style.gulp), dms_(heimdall_dms(header, style.trials)), take_(std::move(take)) {
    open(style.first_sample / gulp_ * gulp_);
}

void HeimdallBlocks::open(std::int64_t first_sample) {
    block_ = {.first_sample = first_sample, .rows = {}};
    const auto second_of = [&](std::int64_t sample) { return std::floor(static_cast<double>(sample) * header_.tsamp); };
    const double second = second_of(first_sample);
    end_sample_ = std::max(first_sample, static_cast<std::int64_t>((second + 1) / header_.tsamp) / gulp_ * gulp_);
    while (second_of(end_sample_) == second) end_sample_ += gulp_;
}

void HeimdallBlocks::add(const Candidate& candidate) { block_.rows.push_back(heimdall_row(candidate, header_, dms_)); }

void HeimdallBlocks::advance(std::int64_t sample) {
    reached_ = std::max(reached_, sample);
    while (end_sample_ <= reached_) {
        take_(block_);
        open(end_sample_);
    }
}

void HeimdallBlocks::end() {
    if (reached_ > block_.first_sample || !block_.rows.empty()) advance(end_sample_);
}

}  // namespace hd
