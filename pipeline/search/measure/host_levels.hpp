#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "pipeline/search/clean/cleaner.hpp"
#include "pipeline/search/condition/chunk_history.hpp"
#include "pipeline/search/measure/lengths.hpp"

namespace hd {

/// The past of the levels that a stream measures on the host, of which the device then keeps only what the search
/// reads.
///
/// The tables of cleaning are small, and so are the channels of a coarse level: these are copied as they are made. The
/// channels of a fine level are made again from the spectra that the stream holds anyway, where a picture needs them.
/// Pictures are the same as the device's, bit for bit.
class HostLevels {
public:
    /// Unless it `reserves`, it serves only to count memory.
    HostLevels(const Plan& plan, const Lengths& lengths, bool reserves);

    [[nodiscard]] bool has(int level) const { return level < std::ssize(levels_); }
    [[nodiscard]] const PyramidLevel& operator[](int level) const { return levels_[level]; }
    [[nodiscard]] std::int64_t bytes() const { return static_cast<std::int64_t>(arena_.used()); }
    /// For the conditioner to keep up; null if there is no need.
    [[nodiscard]] ChunkHistory* chunks() { return chunks_ ? &*chunks_ : nullptr; }

    void start(std::int64_t first_sample);
    /// Copies what is new. The pyramid reaches sample `end` of level 0, and has been cleaned as far as `reached`.
    void copy(kernels::Backend& backend, const Pyramid& pyramid, std::int64_t end, bool last,
              std::span<const Cleaner::Reach> reached);

    /// Does what Backend::cut would. The cut's views are those of operator[].
    void cut(const kernels::Cut& cut, int level, const Source& source, kernels::CutSums* all) const;

private:
    struct Copied {
        std::int64_t channels, tables, previews;
    };

    void lay_out(const Lengths& lengths);

    const Plan& plan_;
    std::unique_ptr<kernels::Backend> host_ = kernels::cpu_backend();
    Arena arena_;
    Pyramid levels_;
    std::optional<ChunkHistory> chunks_;
    std::vector<Copied> copied_;  ///< [level]: the ends
};

}  // namespace hd
