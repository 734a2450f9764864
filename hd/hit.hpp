#pragma once

namespace hd {

/// One peak of the matched filter.
///
/// A frequency is named by its delay: the seconds by which it lags the highest channel for each unit of DM
/// (hd::delay_per_dm). The hit's sweep passes delay x at time + dm * x.
struct Hit {
    double time = 0;  ///< s; the centre, followed along its DM to the highest channel
    float dm = 0;
    float width = 0;  ///< s
    float snr = 0;
    float delay_top = 0;     ///< of the upper edge of the band it was found in
    float delay_bottom = 0;  ///< of the lower edge; not below delay_top

    friend bool operator==(const Hit&, const Hit&) = default;
};

/// Two hits coincide when their bands share more than an edge (or are the same band), and all three limits hold.
/// W is the width of the wider hit. They do not if the fainter has S/N above 2 + 1.3 sqrt(share) times the brighter's,
/// where share is the part of its own band that they share: then it is more than the other's echo in a wider band.
struct Tolerances {
    float time = 1.5F;   ///< their sweeps pass the middle delay of the shared band at most time * W apart
    float dm = 4.0F;     ///< their sweeps take times that differ by at most dm * W to cross the shared band
    float width = 2.1F;  ///< W is at most this many times the narrower width
};

}  // namespace hd
