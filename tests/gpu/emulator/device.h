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

// The price is the time, in microseconds, that events report for the job.
void enqueue(Stream *stream, double price, Job job);
// For the calls that CUDA forbids while a stream is being captured.
void expect_no_capture();
// The range must lie within one live allocation.
void expect_on_device(const void *start, size_t len);

// Keeps all other threads out of the emulator.
struct Exclusive {
    Exclusive();
    ~Exclusive();
};

// As cuDNN numbers them.
enum Type { FLOAT, DOUBLE, HALF, BFLOAT16 = 9 };

std::vector<double> load(const void *start, int type, size_t count);
void store(void *start, int type, const std::vector<double> &values);
// TF32 keeps ten bits of a factor's fraction.
void coarsen(std::vector<double> &values);
double dot(const double *left, const double *right, size_t count);
double gelu_by_tanh(double x);

// A library has some recipes for each call, the fastest first, and each needs this many bytes of workspace.
const int64_t WORKSPACE = 1000;
int recipes();
double price(int recipe);
void use_workspace(void *start);

// The variable EMULATED_FAULT makes the libraries misbehave:
//   wrong    the last value of each result is off
//   first    the same, but only by the fastest of two recipes
//   silent   nothing is written
//   coarse   float32 is multiplied in TF32
//   failing  each call fails
bool fails();
bool coarsens();
void deliver(int recipe, void *start, int type, std::vector<double> values);
