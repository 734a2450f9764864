#pragma once

#include <cmath>
#include <string>

#include "hd/error.hpp"
#include "hd/header.hpp"

namespace hd {

/// What turns units of the noise into janskys.
struct Radiometer {
    double sefd_jy = 0;     ///< the system-equivalent flux density, taken to be the same in every channel
    int polarisations = 2;  ///< summed in the data

    /// The noise of one sample of one channel, before it is digitised. Throws InputError.
    [[nodiscard]] double noise_jy(const Header& header) const {
        if (header.value_mhz() == 0) {
            throw InputError(header.file +
                             ": fluxes need the bandwidth that was summed into this time series, and it states none. "
                             "Leave out --sefd, or use the filterbank, a .dat or a series that hodr exported.");
        }
        return sefd_jy / std::sqrt(polarisations * header.value_mhz() * 1e6 * header.tsamp);
    }

    /// Throws ConfigError.
    void validate() const {
        if (!(sefd_jy > 0 && std::isfinite(sefd_jy)))
            throw ConfigError("The SEFD is " + std::to_string(sefd_jy) + " Jy. Give a number above 0.");
        if (polarisations != 1 && polarisations != 2)
            throw ConfigError("The data cannot sum " + std::to_string(polarisations) + " polarisations. Give 1 or 2.");
    }
};

}  // namespace hd
