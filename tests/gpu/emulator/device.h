// What the stand-ins for NVIDIA's four libraries share. They compute on the host, and are strict: work runs only
// when its stream is waited for, new memory is full of NaNs, and misuse that a GPU might let pass ends the process.

#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <vector>

#define EXPECT(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "%s:%d: expected %s\n", __FILE__, __LINE__, #condition), abort()))

using Job = std::function<void()>;
struct Stream;

void enqueue(Stream *stream, Job job);
// For the calls that CUDA forbids while a stream is being captured.
void expect_no_capture();
// The range must lie within one live allocation.
void expect_on_device(const void *start, size_t len);

// cuDNN and cuBLAS number these alike.
enum Type { FLOAT, DOUBLE, HALF };

std::vector<double> load(const void *start, int type, size_t count);
void store(void *start, int type, const std::vector<double> &values);
// TF32 and float16 both keep ten bits of a factor's fraction.
void coarsen(std::vector<double> &values);
