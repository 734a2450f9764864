#pragma once

#include <span>
#include <vector>

#include "pipeline/search/condition/stretch.hpp"
#include "pipeline/search/device/memory.hpp"
#include "pipeline/search/measure/picture.hpp"

namespace hd {

/// Collects pictures to cut from the pyramid, and fetches them from the device all at once.
class Cutter {
public:
    /// Returns the picture's number. The level must hold the frame's valid samples.
    int add(const Frame& frame, const PyramidLevel& level, const Band& band);

    /// `delay` is on the device, [row].
    void fetch(kernels::Backend& backend, const double* delay);

    /// [row][bin]
    [[nodiscard]] std::span<const kernels::CutSums> operator[](int picture) const;

    [[nodiscard]] std::int64_t cells() const { return size_; }
    void clear();

private:
    std::vector<kernels::Cut> cuts_;
    std::span<const kernels::CutSums> sums_;
    std::int64_t size_ = 0;
};

/// Cuts a picture from the spectra as they came, for a resolution at which the pyramid does not keep the whole sweep.
/// Each channel is scaled by its own noise there. Nothing is cleaned, but rows for which `use` is false are left out.
std::vector<kernels::CutSums> cut_from_source(const Frame& frame, const Stretch& stretch, const Band& band,
                                              const std::vector<bool>& use);

}  // namespace hd
