#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "pipeline/results/export/heimdall.hpp"

namespace hd {

/// How candidates are put in Heimdall's terms.
struct BlockStyle {
    std::int64_t gulp = 1;                 ///< spectra; gulps that begin in the same second are one block
    HeimdallTrials trials{.dm_max = 1e4};  ///< by which DMs are numbered
    std::int64_t first_sample = 0;         ///< of the search; earlier gulps have no block
};

/// What Heimdall would write to one file, or send in one message.
struct HeimdallBlock {
    std::int64_t first_sample = 0;
    std::vector<HeimdallRow> rows;

    /// In the coincidencer's protocol.
    [[nodiscard]] std::string message(const Header& header) const;
};

/// Cuts an observation into blocks, and gives each to `take` in turn, also if it is empty.
class HeimdallBlocks {
public:
    /// `header` must know its tsamp, and outlive this.
    HeimdallBlocks(const Header& header, const BlockStyle& style, std::function<void(const HeimdallBlock&)> take);

    /// To the open block, whatever its time.
    void add(const Candidate& candidate);
    /// Closes the blocks that end at or before this spectrum.
    void advance(std::int64_t sample);
    /// Closes the last block, unless nothing has reached it.
    void end();

private:
    void open(std::int64_t first_sample);

    const Header& header_;
    std::int64_t gulp_;
    std::vector<float> dms_;
    std::function<void(const HeimdallBlock&)> take_;
    HeimdallBlock block_;
    std::int64_t end_sample_ = 0;
    std::int64_t reached_ = 0;
};

}  // namespace hd
