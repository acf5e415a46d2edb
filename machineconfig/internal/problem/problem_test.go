package problem_test

import (
	"slices"
	"testing"

	"github.com/latchkey/latchkey/machineconfig/internal/problem"
)

func TestTheLastEntryStandsForAllFurtherProblems(t *testing.T) {
	var list problem.List
	for range problem.Max {
		list.Add(problem.Problem{Severity: problem.Suspect})
	}
	list.Add(problem.Problem{Severity: problem.Refused, Code: problem.TooLarge})
	list.Add(problem.Problem{Severity: problem.Suspect})

	if last := list[len(list)-1]; len(list) != problem.Max || last.Severity != problem.Refused || !list.Has(problem.TooLarge) {
		t.Errorf("got %d problems, the last of them %+v", len(list), last)
	}
}

func TestAProblemThatOnlyMovedIsKnown(t *testing.T) {
	moved := problem.Problem{Config: "a", Field: "files[2].mode", Line: 9, Message: "bad"}
	elsewhere := problem.Problem{Config: "b", Field: "files[2].mode", Message: "bad"}
	known := problem.List{{Config: "a", Field: "files[1].mode", Line: 5, Message: "bad"}}

	if got := (problem.List{moved, elsewhere}).Without(known); !slices.Equal(got, problem.List{elsewhere}) {
		t.Errorf("got %+v", got)
	}
}
