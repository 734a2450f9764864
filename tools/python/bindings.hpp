#pragma once

// What the files of hodr._core share.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <functional>

#include "hd/run.hpp"

namespace hd::python {

namespace nb = nanobind;
namespace fs = std::filesystem;

/// Settings by name, each as Setting::assign takes it.
using Changes = std::map<std::string, std::vector<std::string>>;

Settings changed(const Settings& base, const std::optional<fs::path>& config, const Changes& changes);

template <class T>
nb::object array_of(std::vector<T> values) {
    auto* owned = new std::vector<T>(std::move(values));
    const nb::capsule owner(owned, [](void* vector) noexcept { delete static_cast<std::vector<T>*>(vector); });
    owned->reserve(1);  // NumPy wants an address
    return nb::ndarray<nb::numpy, T, nb::ndim<1>>(owned->data(), {owned->size()}, owner).cast();
}

auto without_gil(const auto& work) {
    const nb::gil_scoped_release released;
    return work();
}

/// Runs `work` on a thread of its own, so that this one can heed Ctrl-C. The watcher's progress() then throws.
void run_interruptibly(const std::function<void(Watcher&)>& work);

/// Adds the calls that go from runs to a catalogue.
void bind_analysis(nb::module_& module);

}  // namespace hd::python
