#pragma once

#include <vector>

#include "hd/device.hpp"
#include "hd/source.hpp"
#include "pipeline/results/export/cut.hpp"
#include "pipeline/results/export/heimdall.hpp"

namespace hd {

/// The two pictures by which FETCH judges a candidate: 256 x 256, with median 0 and standard deviation 1.
struct FetchImages {
    std::vector<float> freq_time;  ///< [time][frequency], dedispersed, the highest frequency first
    std::vector<float> dm_time;    ///< [DM][time], from 0 to twice the candidate's DM
};

/// The spectra that the images are made of, which may reach beyond the observation: a sweep and a width on either side
/// of the candidate, and at least 256 bins. A bin is half the width.
SampleRange fetch_window(const HeimdallRow& row, const Header& header);

/// Follows your_candmaker.py, on whose images FETCH was trained. Channels marked in `blank` carry no signal.
FetchImages fetch_images(const Source& source, const HeimdallRow& row, const std::vector<bool>& blank, Device device);

}  // namespace hd
