#pragma once

#include <stdexcept>

namespace hd {

/// The base of all that hodr throws. A message names the input, the value found and a way out.
struct Error : std::runtime_error {
    using std::runtime_error::runtime_error;
};

/// A setting or an argument that cannot work.
struct ConfigError : Error {
    using Error::Error;
};

/// Data that cannot be read or searched.
struct InputError : Error {
    using Error::Error;
};

/// Results that cannot be written.
struct OutputError : Error {
    using Error::Error;
};

/// A GPU that is missing, too small, or has failed.
struct DeviceError : Error {
    using Error::Error;
};

/// A device that works, but has too little memory for one search.
struct MemoryError : DeviceError {
    using DeviceError::DeviceError;
};

}  // namespace hd
