"""Model-labelled pairs, written as `answer | gold`. Each kind has its near misses."""

import pytest

from rrs_program.answers.maths.equivalence import equivalent
from rrs_program.errors import InputError

SAME = r"""
25 | 025
27 | 27.0
-0 | 0
1250 | 1,250
1{,}250 | 1250
1\,250 | 1250
x = 1,250 | 1250
32348 | \$32,\!348
18.9 | \$18.90
five | 5
2.5 \text{ million} | 2500000
0.5 | \frac12
\dfrac{-1}{3} | -1./3
0.\overline{3} | \frac 13
0.3333333333333333 | \frac{1}{3}
1.8 | 1\frac{4}{5}
1 1/2 | 1.5
2\cdot\frac{1}{2} | 1
0.1+0.2 | 0.3
4.5 × 10³³ | 4.5e33
4.5 x 10^33 | 4.5e33
10^{-5} | 1e-5
\arcsin\left(\frac{10}{13}\right) | np.arcsin(10/13)
2*sqrt(3) | \sqrt{12}
2√3 | 2\sqrt3
2^(n+1) | 2 \cdot 2^n
\sqrt{3+2\sqrt{2}} | 1+\sqrt2
\log_2 8 | 3
\cos 60^\circ | 0.5
\cos^2 1 + \sin^2 1 - 1 | 0
4^{504} \cdot 2 | $2^{1009}$
(1+i)^2 | 2i
e^{i\pi} | -1
\mathrm{e}^{2} | e^2
-5i + 6 | 6 - 5i
+\infty | \infty
n^2-n | $n(n-1)$
(b+2)(a+5) | ab+2a+5b+10
\frac{\cos x}{\sin x} | \cot x
2\sin t\cos t | \sin 2t
\frac{(2n)!}{(n!)^2} | \binom{2n}{n}
{2n \choose n} | \binom{2n}{n}
\left\lfloor \frac{n+3}{2} \right\rfloor | \lceil n / 2\rceil+1
\sum_{k=1}^{n} k | \frac{n(n+1)}{2}
\frac{E_1 + 2E_2}{3} | \frac{1}{3} E_{1}+\frac{2}{3} E_{2}
I(0) e^{-t/(RC)} | I(0) e^{-\frac{t}{R C}}
\frac{\sinh(at)}{a} | \frac{1}{2a}(\exp{a*t} - \exp{-a*t})
Ce^{-2t} + \frac{1}{3}e^t | \frac{e^{t}} {3}+c e^{-2 t}
\frac{\lambda_{red}}{\sqrt2} | \lambda_{\text {red}} / \sqrt{2}
120 | 120^\circ
120° | 120 \text{ degrees}
\frac{\pi}{2} | 90^\circ
62.5 | 62.5%
\frac58 | 62.5\%
10\% | 10
864 | 864 \mbox{ inches}^2
5 \text{ centimeters} | 5\text{ cm}
9.8 \, \text{m/s}^2 | 9.8
3\sqrt{2} \mathrm{~kg} \cdot \mathrm{m} | \sqrt{18}
18 apples | 18
1950^\circ\text{C} | 1950
52 | 52_8
4210_5 | 4210_{5}
3:4 | \frac34
2(3) | 6
\sqrt[3]{-8} | -2
10π square units | 10\pi
x \equiv 5 \pmod{7} | 5
\text{approximately } 300 | 300
\mathbf{(D)}\ 27 | 27
Jean-Paul Sartre | jean-paul sartre
-\frac{1}{2}\begin{pmatrix}2\\4\end{pmatrix} | \begin{pmatrix}-1\\-2\end{pmatrix}
East | \text{east}
\text{an ellipse} | ellipse
new york | New York
C | \text{(C)}
\textbf{(C) } 12 | C
\textbf{(C) } 12 | 12
C. Paris | C
blue and red | red, blue
5 | x=5
x = 5 | 5
a + b = 2 + 3 = 5 | 5
\frac{1}{3} \approx 0.33 | \frac13
x \approx 0.33 | 0.33
2x+3 | y = 2x + 3
2x - y + 3 = 0 | y = 2x + 3
-10x+14y-22z=8 | 5x - 7y + 11z + 4 = 0
f(n) = n + 22 | $f(x)=x+22$
f(x) = 2x \text{ for all } x \in \mathbb{R} | $f(x)=2 x$
m = n^2-n-1 | $m_{\max }=n^{2}-n-1$
\dot{x} = kx - a | \frac{d x}{d t}=k x-a
\dot{v} = -\frac{b}{m} v + \frac{f}{m} | m \frac{d v}{d t}+b v=f
1 - e^{-at} \text{ for } t > 0 | 1-e^{-a t}
12^{\text{th}}\text{ grade} | 12
\begin{cases} x = 1 \\ y = 2 \end{cases} | (1, 2)
y' + ry = r x(t) | y^{\prime}+r y-r x(t)=0
-2 \text{ and } 1 | 1,-2
x = 1 \text{ or } x = -2 | 1,-2
\{1, -2\} | 1,-2
200, 100 | 100,200
b=2, a=1 | a=1, b=2
1-\sqrt{19}, 1+\sqrt{19} | 1 \pm \sqrt{19}
-2, 1+\sqrt5, 1-\sqrt5 | \{1\pm\sqrt{5},-2\}
(\pm 3, \pm 2) | $(3,2),(-3,2),(3,-2),(-3,-2)$
60, 90 | $90^{\circ}$,$60^{\circ}$
x=6, y=5 | (6,5)
(x, y) = (6, 5) | (6,5)
(3,2) \text{ and } (1,1) | $(1,1), (3,2)$
(1.5, -13) | \left( \frac{3}{2}, -13 \right)
(0.6, 8/3] | \left(\frac{3}{5},\frac{8}{3}\right]
[-2, 7] | x \in [-2,7]
-2 \leq x \le 7 | x \in [-2,7]
x > 2 | (2,\infty)
2 \le k | $k \geqslant 2$
x < 2 \text{ or } x > 3 | (-\infty, 2) \cup (3, \infty)
\{x \mid x > 2\} | (2, +\infty)
x \neq 2 | (-\infty, 2) \cup (2, \infty)
(0,1] \cup [1,2) | (0,2)
\mathbb{R} | (-\infty, \infty)
2y < 2 - 2x | x + y < 1
\varnothing | \emptyset
(-2, -14, -7) | \begin{pmatrix} -2 \\ -14 \\ -7 \end{pmatrix}
\begin{bmatrix}0.5&0\\0&-1\end{bmatrix} | \begin{pmatrix} 1/2 & 0 \\ 0 & -1 \end{pmatrix}
"""

DIFFERENT = r"""
205 | 204
-5 | 5
250,100 | 100,250
1, 250 | 1250
1 1/2 | 11/2
0.333333 | \frac13
3.141593 | \pi
0.0000001 | 0.0000002
10^{-40}\sqrt2 | 0
\pi + 10^{-30} | \pi
2^{1009}+1 | 2^{1009}
\frac{1}{2^{98}} | \frac{1}{2^{99}}
\frac{1}{0} | \frac{2}{0}
-\infty | \infty
2 \text{ million} | 2
5 \text{ or more} | 5
5 \text{ is wrong} | 5
3 squared | 3
5 \text{ or } 6 | 5
5, 6 | 6
1, 2, \ldots | 1, 2
6 | $6m$
2 | 2 \mathrm{i}
2 | 2\pi
\frac{37}{4} | \frac{37}{4} m
5\text{ m} | 5\text{ cm}
0.1\% | 10\%
52_9 | 52_8
1:10 | 3:30
3r^2 | 3R^2
0 | I(0)
x | \lvert x \rvert
y | y'
\dot{v} = b v + f | m \frac{d v}{d t}+b v=f
xy = x | y = 1
E_1 | E_2
n/2 | \lfloor n/2 \rfloor
\lceil n/2 \rceil | \lfloor n/2 \rfloor
(-1)^n | 1
x + y | 2x
6+5i | 6-5i
2024-01-05 | 2023-01-04
\{1,2\} | (1,2)
\lfloor x \rfloor | x
f(2) | 2f
5 \text{ north} | 5 \text{ south}
20^\circ C | 20^\circ \text{F}
seat | east
on | no
not east | east
B | \text{(C)}
(A) or (C) | C
(C) or (A) | C
(C) 12 | B
y = 5 | x = 5
0 | 5x - 7y + 11z + 4 = 0
x + y - 3 = 0 | 0
y = 2x - 3 | y = 2x + 3
0 = 0 | x + y = 1
1 = 2 | 3 = 5
a=2, b=1 | a=1, b=2
x > 5 | 5
x \ne 5 | 5
1, 1, 2 | 1, 2, 2
1+\sqrt{19} | 1 \pm \sqrt{19}
5, 6 | (6,5)
(1,2,3) | (3,2,1)
(2,3), (1,1) | (1,1), (3,2)
(3,4) | (3,4]
[3,4] | (3,4)
\{3,4\} | [3,4]
x \ge 2 | (2,\infty)
x < 2 | x > 2
y > 2 | x > 2
x + y > 1 | x + y < 1
(0,36) | (0,9) \cup (9,36)
(-\infty, 0) | (-\infty, 0) \cup \{1\}
\begin{pmatrix}1&3\\2&4\end{pmatrix} | \begin{pmatrix}1&2\\3&4\end{pmatrix}
(1,2,3,4) | \begin{pmatrix}1&2\\3&4\end{pmatrix}
\frac{1 | 1
"""


def pairs(table):
    return [tuple(line.split(" | ")) for line in table.strip().splitlines()]


@pytest.mark.parametrize(("answer", "gold"), pairs(SAME))
def test_one_answer_written_two_ways(answer, gold):
    assert equivalent(answer, gold)
    assert equivalent(gold, answer)


@pytest.mark.parametrize(("answer", "gold"), pairs(DIFFERENT))
def test_near_misses(answer, gold):
    assert not equivalent(answer, gold)
    assert not equivalent(gold, answer)


@pytest.mark.parametrize(
    ("answer", "gold", "expected"),
    [
        ("101", "100", True),
        ("101.01", "100", False),
        ("1e-30", "0", False),
        ("2.87e-19", "2.88e-19", True),
        (r"19.19\%", "0.192", True),
        ("1.57", r"\frac{\pi}{2}", True),
        (r"\tau \ln 9", r"2.2 \tau", True),
        (r"\tau \ln 8", r"2.2 \tau", False),
        ("1000x + 1", "1000x", False),
        ("100.5, 99.5", "100, 101", True),
    ],
)
def test_relative_tolerance(answer, gold, expected):
    assert equivalent(answer, gold, tolerance=0.01) is expected


def test_an_answer_may_say_more_than_the_gold_but_not_less():
    assert equivalent(r"\frac12 \text{ or } 0.5", "0.5")
    assert equivalent("2x + z = 1", "1")
    assert not equivalent("1", "2x + z = 1")
    assert not equivalent("-2", "-2,-2")
    assert equivalent("300 K", "300")
    assert not equivalent("6", "6 m")


def test_absolute_error():
    assert [equivalent(answer, "4.2", error=0.1) for answer in ("4.1", r"4.3\%", "4.31")] == [True, True, False]


@pytest.mark.parametrize("tolerance", [-0.1, float("nan"), float("inf")])
def test_a_senseless_tolerance_is_refused(tolerance):
    with pytest.raises(InputError, match="tolerance"):
        equivalent("1", "1", tolerance=tolerance)


@pytest.mark.parametrize("text", ["", " ", "$$", r"\text{}"])
def test_nothing_equals_nothing(text):
    assert not equivalent(text, text)


@pytest.mark.parametrize("text", ["9" * 100_000, "(" * 700, "{" * 700, "1" + r"\text{a} " * 99 + "1", "\ud800"])
def test_huge_or_broken_text_equals_only_itself(text):
    assert equivalent(text, text)
    assert not equivalent(text, "5")


@pytest.mark.parametrize(
    "wrapper", ["{}", r"\text{{{}}}", r"\gcd({}, 2)", "f({})", r"\begin{{pmatrix}}{}\end{{pmatrix}}"]
)
def test_an_answer_is_never_run_as_python(wrapper, tmp_path):
    witness = tmp_path / "ran"
    assert not equivalent(wrapper.format(f"open('{witness}', 'w')"), "x + 1")
    assert not witness.exists()
